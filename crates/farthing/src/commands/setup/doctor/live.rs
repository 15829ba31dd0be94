//! `doctor --live`: an end-to-end check. Every step is an ordinary purchase by the local agent.

use std::time::Duration;

use farthing_core::payment::State;
use farthing_core::{Outcome, Payment, Reason, Usdc};
use farthing_wallet::{Access, Account, LOCAL_AGENT, Order, Report, Request, Wallet};
use tokio::time::{Instant, sleep};

use super::check::Check;

const PURCHASE: &str = "live purchase";
const PROOF: &str = "live proof";
const REPEAT: &str = "live repeat";
const REFUSAL: &str = "live refusal";
const RECONCILE_INTERVAL: Duration = Duration::from_secs(1);
const BUG_REMEDIATION: &str =
    "Run `farthing spend off`, and report this as a bug with the output of `farthing history`.";

/// A failed step ends the check.
type Step<T = Check> = Result<T, Check>;

/// Buys `request` once for at most `max_usd` and within the owner's limits, verifies its settlement, replays it for
/// free, and checks that a cap blocks it.
pub async fn check_live_purchase(account: &Account, request: Request, max_usd: Usdc) -> Vec<Check> {
    let order = Order { max_usd: Some(max_usd), access: Access::Pay, ..Order::new(request) };
    let mut checks = Vec::new();
    let live_check = async {
        check_quote(account, &order).await?;
        let first = with_new_request_key(&order);
        let purchase = check_purchase(account, first.clone()).await?;
        checks.push(Check::ok(
            PURCHASE,
            format!("${} on {}: {}", purchase.terms.amount, purchase.terms.network, purchase.id()),
        ));
        checks.push(check_settlement(account, purchase.id()).await?);
        checks.push(check_replay(account, first, &purchase).await?);
        check_cap(account, with_new_request_key(&order)).await
    };
    let (Ok(last) | Err(last)) = live_check.await;
    checks.push(last);
    checks
}

fn with_new_request_key(order: &Order) -> Order {
    Order { request_key: Some(format!("doctor-{}", uuid::Uuid::new_v4().simple())), ..order.clone() }
}

/// Detects a rejection with a dry run, which writes no ledger entry.
async fn check_quote(account: &Account, order: &Order) -> Step<()> {
    let quote = account.agent(LOCAL_AGENT).purchase(Order { dry_run: true, ..order.clone() }).await;
    match (quote.outcome, quote.reason) {
        (Outcome::Quote, None) => Ok(()),
        (Outcome::Ok, _) => Err(Check::failed(PURCHASE, "the URL asks for no payment", "Name one that answers 402.")),
        _ => Err(build_purchase_failure(&quote)),
    }
}

async fn check_purchase(account: &Account, order: Order) -> Step<Payment> {
    let report = purchase_unattended(account, order).await?;
    if report.outcome != Outcome::Ok || report.payment.is_none() {
        return Err(build_purchase_failure(&report));
    }
    get_payment(account, report.payment_id.as_deref().unwrap_or_default()).await
}

async fn check_settlement(account: &Account, id: &str) -> Step {
    let deadline = Instant::now() + account.wallet.settings.wait;
    loop {
        account.wallet.reconcile_one(account.id, get_payment(account, id).await?).await?;
        let payment = get_payment(account, id).await?;
        if payment.is_verified() && payment.state == State::Settled {
            let network = payment.terms.network;
            let proof =
                payment.get_transaction().map_or("the chain shows it".into(), |hash| network.explorer_url(hash));
            return Ok(Check::ok(PROOF, proof));
        }
        if payment.state == State::Void || Instant::now() >= deadline {
            let remediation = format!("Some sellers settle late. Run `farthing reconcile`, then `farthing show {id}`.");
            return Err(Check::failed(PROOF, "the seller delivered, and the chain shows no payment", remediation));
        }
        sleep(RECONCILE_INTERVAL).await;
    }
}

async fn check_replay(account: &Account, order: Order, purchase: &Payment) -> Step {
    let report = purchase_unattended(account, order).await?;
    let is_replay = report.outcome == Outcome::Ok && report.replayed;
    let is_same = report.payment_id.as_deref() == Some(purchase.id());
    if is_replay && is_same && get_payment(account, purchase.id()).await?.signature_count == purchase.signature_count {
        Ok(Check::ok(REPEAT, "the stored answer came back, and nothing was signed"))
    } else {
        Err(Check::failed(REPEAT, format_report(&report), BUG_REMEDIATION))
    }
}

/// Lowers the cap in the settings of a second `Wallet`, so the owner's stored limits never change.
async fn check_cap(account: &Account, order: Order) -> Step {
    let mut settings = account.wallet.settings.clone();
    settings.limits.caps.per_call_usd = Some(Usdc::ZERO);
    let capped = Wallet::open(settings).await?;
    let report = async { purchase_unattended(&capped.account(&account.name).await?, order).await }.await;
    capped.close().await;
    match report? {
        Report { reason: Some(Reason::OverCallCap), paid: Some(false), .. } => {
            Ok(Check::ok(REFUSAL, "under a cap of $0 the purchase was held back, and nothing was signed"))
        }
        unpaid @ Report { paid: Some(false), .. } => {
            Err(Check::failed(REFUSAL, format_report(&unpaid), "The call ended before it met the cap. Try again."))
        }
        paid => Err(Check::failed(REFUSAL, format_report(&paid), BUG_REMEDIATION)),
    }
}

/// Withdraws a purchase that would wait for the owner, who has not asked for it.
/// It lapses, since a denial would also refuse the agent's own calls for that URL for an hour.
async fn purchase_unattended(account: &Account, order: Order) -> Step<Report> {
    let report = account.agent(LOCAL_AGENT).purchase(order).await;
    if let (Outcome::NeedsApproval, Some(id)) = (report.outcome, &report.payment_id) {
        account.withdraw(id).await?;
    }
    Ok(report)
}

async fn get_payment(account: &Account, id: &str) -> Step<Payment> {
    account
        .find_payment(id)
        .await?
        .ok_or_else(|| Check::failed(PURCHASE, format!("the ledger has no payment {id}"), BUG_REMEDIATION))
}

fn build_purchase_failure(report: &Report) -> Check {
    let remediation = match (report.reason, &report.payment_id) {
        (_, Some(id)) if report.paid != Some(false) => {
            format!("`farthing show {id}` follows this payment. Another trial would make another purchase.")
        }
        (Some(Reason::SpendDisabled), _) => "Run `farthing spend on`; the trial stays within your limits.".into(),
        (Some(Reason::OverCallCap | Reason::OverHourCap | Reason::OverDayCap), _) => {
            "Name a cheaper URL, or see `farthing limits`.".into()
        }
        (Some(Reason::OverMaxUsd), _) => "Name a cheaper URL, or raise --max-usd.".into(),
        _ => "Nothing was charged. `farthing pay URL --dry-run` shows what a seller asks.".into(),
    };
    Check::failed(PURCHASE, format_report(report), remediation)
}

fn format_report(report: &Report) -> String {
    let code = report.reason.map_or(report.outcome.name(), Reason::name);
    report.message.as_ref().map_or(code.into(), |message| format!("{code}: {message}"))
}
