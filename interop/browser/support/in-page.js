// These functions are serialized and run in the page, so they cannot reference module scope.

export async function findSeriousViolations() {
  const { violations } = await window.axe.run({ preload: false });
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  return serious.map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html).join(" ")}`);
}

export const hasHorizontalOverflow = () => document.documentElement.scrollWidth > window.innerWidth;

export function announceEvmWallet(icon) {
  const provider = {
    async request(call) {
      const { result, error } = await window.evmWallet(call);
      if (error) throw error;
      return result;
    },
  };
  const detail = { info: { uuid: "test", name: "Test Wallet", icon, rdns: "example.wallet" }, provider };
  window.addEventListener("eip6963:requestProvider", () => window.dispatchEvent(new CustomEvent("eip6963:announceProvider", { detail })));
}

export function registerSolanaWallet({ icon, address }) {
  const signTransaction = async ({ transaction, chain }) => [{ signedTransaction: Uint8Array.from(await window.solanaWallet([...transaction], chain)) }];
  const features = {
    "standard:connect": { connect: async () => ({ accounts: [{ address }] }) },
    "solana:signTransaction": { signTransaction },
  };
  window.addEventListener("wallet-standard:app-ready", ({ detail }) => detail.register({ name: "Test Wallet", icon, features }));
}
