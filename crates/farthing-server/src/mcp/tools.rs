//! The tools as agents see them. None approves, raises a limit or shows a key.

use farthing_auth::Scope;
use farthing_wallet::settings::ToolSet;
use rmcp::model::{Tool, ToolAnnotations};

use super::arguments::{Argument, build_schema};

farthing_core::named_enum! {
    /// In the order of listing. The first reads only and takes no arguments, since some checkers call it.
    pub(super) enum ToolName {
        WalletStatus = "wallet_status",
        FindServices = "find_services",
        PayAndCall = "pay_and_call",
        GetPayment = "get_payment",
        GetTransactionHistory = "get_transaction_history",
        X402Pay = "x402_pay",
        SessionStart = "x402_session_start",
        SessionFetch = "x402_session_fetch",
        SessionStatus = "x402_session_status",
        SessionEnd = "x402_session_end",
        SendPayment = "send_payment",
        ArcPayment = "arc_payment",
        ArcPaymentSubmit = "arc_payment_submit",
    }
}

/// What a call can do, for its annotations and its scope.
#[derive(Clone, Copy)]
enum Effect {
    ReadsLedger,
    ReadsNetwork,
    /// An idempotent write.
    Prepares,
    Ends,
    /// Sends whatever request it is given.
    Calls,
    Spends,
    /// Spends under a key that is required.
    SpendsOnce,
}

pub(super) struct Spec {
    pub set: ToolSet,
    effect: Effect,
    description: &'static str,
    pub arguments: &'static [Argument],
}

const METHOD: Argument = Argument::text("method", "Default GET, or POST with a body");
const HEADERS: Argument = Argument::object("headers", "");
const BODY: Argument = Argument::text("body", "JSON or text");
const MAX_USD: Argument = Argument::text("max_usd", "Most to pay, e.g. 0.05. 0: only if free");
const REQUEST_KEY: Argument =
    Argument::text("request_key", "Your name for this purchase. The same key never pays twice");
const TIMEOUT_MS: Argument = Argument::integer("timeout_ms", "1000-60000");
const SESSION_ID: Argument = Argument::text("session_id", "");
const AMOUNT: Argument = Argument::text("amount_usdc", "Dollars, e.g. 1.25").required();

impl ToolName {
    pub const fn get_spec(self) -> Spec {
        match self {
            Self::WalletStatus => Spec {
                set: ToolSet::Pay,
                effect: Effect::ReadsNetwork,
                description: "Addresses, USDC balances, whether spending is on, the caps and what is left of them.",
                arguments: &[],
            },
            Self::FindServices => Spec {
                set: ToolSet::Pay,
                effect: Effect::ReadsNetwork,
                description: "Search paid services that this wallet can pay for. Free. Each hit has its price and how to call it.",
                arguments: const {
                    &[
                        Argument::text("query", "Keywords").required(),
                        Argument::text("type", "http or mcp"),
                        Argument::text("network", "Name, CAIP-2 id or glob"),
                        Argument::text("max_price_usdc", ""),
                        Argument::integer("limit", "1-50, default 15"),
                    ]
                },
            },
            Self::PayAndCall => Spec {
                set: ToolSet::Pay,
                effect: Effect::Spends,
                description: "Call a URL and pay in USDC if it asks (HTTP 402), within the owner's caps. \
                              After pending, needs_approval or a timeout, repeat the same call: it never pays twice.",
                arguments: const {
                    &[
                        Argument::text("resource_url", "").required(),
                        METHOD,
                        BODY,
                        HEADERS,
                        MAX_USD,
                        REQUEST_KEY,
                        Argument::flag("dry_run", "Only get the price"),
                        Argument::text("tool", "A tool of the MCP server at the URL; body is its arguments"),
                    ]
                },
            },
            Self::GetPayment => Spec {
                set: ToolSet::Pay,
                effect: Effect::ReadsLedger,
                description: "A purchase's state and its stored answer, or the next page of a long answer. Never pays.",
                arguments: const {
                    &[Argument::text("payment_id", "").required(), Argument::integer("offset", "A next_offset")]
                },
            },
            Self::GetTransactionHistory => Spec {
                set: ToolSet::Pay,
                effect: Effect::ReadsLedger,
                description: "Your payments, newest first.",
                arguments: const {
                    &[
                        Argument::integer("limit", "1-100, default 20"),
                        Argument::text("state", "awaiting_approval, pending, settled or void"),
                        Argument::text("cursor", "A next_cursor"),
                    ]
                },
            },
            Self::X402Pay => Spec {
                set: ToolSet::Sessions,
                effect: Effect::Spends,
                description: "Fetch a URL and pay in USDC if it asks. The same operation as pay_and_call.",
                arguments: const {
                    &[
                        Argument::text("url", "").required(),
                        METHOD,
                        HEADERS,
                        BODY,
                        TIMEOUT_MS,
                        MAX_USD,
                        REQUEST_KEY,
                        Argument::flag("skip_session_check", "Pay even if a session covers the URL"),
                    ]
                },
            },
            Self::SessionStart => Spec {
                set: ToolSet::Sessions,
                effect: Effect::Spends,
                description: "Pay once for an endpoint and open a session. Later calls that it covers are free, if the seller honours sessions.",
                arguments: const {
                    &[
                        Argument::text("endpoint", "URL").required(),
                        Argument::text("scope", "prefix (default) or exact"),
                        Argument::integer("ttl_seconds", "60-2592000"),
                        Argument::text("label", ""),
                        METHOD,
                        HEADERS,
                        BODY,
                        TIMEOUT_MS,
                        MAX_USD,
                        REQUEST_KEY,
                    ]
                },
            },
            Self::SessionFetch => Spec {
                set: ToolSet::Sessions,
                effect: Effect::Calls,
                description: "Fetch a URL within a session. Never pays.",
                arguments: const {
                    &[SESSION_ID.required(), Argument::text("url", "").required(), METHOD, HEADERS, BODY, TIMEOUT_MS]
                },
            },
            Self::SessionStatus => Spec {
                set: ToolSet::Sessions,
                effect: Effect::ReadsLedger,
                description: "Your live sessions, or one of them.",
                arguments: &[SESSION_ID],
            },
            Self::SessionEnd => Spec {
                set: ToolSet::Sessions,
                effect: Effect::Ends,
                description: "End a session for good. Nothing is refunded.",
                arguments: const { &[SESSION_ID.required()] },
            },
            Self::SendPayment => Spec {
                set: ToolSet::Transfers,
                effect: Effect::SpendsOnce,
                description: "Send USDC from this wallet to an address, within the caps. A new recipient needs the owner's approval.",
                arguments: const {
                    &[
                        Argument::text("to", "").required(),
                        AMOUNT,
                        Argument::text("network", "A name from wallet_status").required(),
                        REQUEST_KEY.required(),
                        Argument::text("memo", "Public on Solana"),
                    ]
                },
            },
            Self::ArcPayment => Spec {
                set: ToolSet::Transfers,
                effect: Effect::Prepares,
                description: "Prepare a USDC transfer for the user to sign with their own wallet. Moves nothing. Give them the signing_url; repeat the call for its state.",
                arguments: const {
                    &[
                        REQUEST_KEY.required(),
                        Argument::text("payer_wallet", "The user's address").required(),
                        Argument::text("recipient", "").required(),
                        AMOUNT,
                        Argument::text("purpose", "Shown to the user").required(),
                        Argument::text("network", "Any EVM one; default arc-testnet"),
                    ]
                },
            },
            Self::ArcPaymentSubmit => Spec {
                set: ToolSet::Transfers,
                effect: Effect::Prepares,
                description: "Check the transaction that the user sent for an arc_payment. On UNKNOWN, submit the same hash again; never sign again.",
                arguments: const {
                    &[
                        Argument::text("business_intent_id", "").required(),
                        Argument::text("transaction_hash", "").required(),
                    ]
                },
            },
        }
    }

    /// The required scope. It is derived from the tool's effect, so that a new tool cannot lack one.
    pub fn get_scope(self) -> Scope {
        match self.get_spec().effect {
            Effect::ReadsLedger | Effect::ReadsNetwork => Scope::Read,
            Effect::Prepares => Scope::Transfers,
            Effect::Ends | Effect::Calls | Effect::Spends | Effect::SpendsOnce => Scope::Write,
        }
    }

    pub fn to_tool(self) -> Tool {
        let spec = self.get_spec();
        let (read_only, destructive, idempotent, open_world) = match spec.effect {
            Effect::ReadsLedger => (true, false, true, false),
            Effect::ReadsNetwork => (true, false, true, true),
            Effect::Prepares => (false, false, true, true),
            Effect::Ends => (false, true, true, false),
            Effect::Calls | Effect::Spends => (false, true, false, true),
            Effect::SpendsOnce => (false, true, true, true),
        };
        let hints = ToolAnnotations::new()
            .read_only(read_only)
            .destructive(destructive)
            .idempotent(idempotent)
            .open_world(open_world);
        Tool::new(self.name(), spec.description, build_schema(spec.arguments)).with_annotations(hints)
    }
}
