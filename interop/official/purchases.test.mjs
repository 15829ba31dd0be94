// One purchase of each kind from the official packages' sellers, checked against the chain. FARTHING_BIN names the binary.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { runJsonCommand } from "../support/farthing.js";
import { buildEnvironment, createWallet, startTestbed } from "./testbed.mjs";

const INITIAL_BALANCE = 1_000_000n;
const PRICE = 1000n;
const TOOL_FLAGS = ["--tool", "weather", "-d", '{"city":"Oslo"}'];

const testbed = await startTestbed();
after(() => testbed.stop());

async function createBuyer(chain, envOverrides) {
  const wallet = await createWallet(testbed, "1", [chain]);
  const env = { ...buildEnvironment(testbed, wallet), ...envOverrides };
  const runCommand = (...args) => runJsonCommand(process.env.FARTHING_BIN, args, { env });
  return { runCommand, getAmountCharged: async () => INITIAL_BALANCE - (await testbed.chains[chain].getBalance(wallet.addresses[chain])) };
}

for (const [kind, chain, path, flags = []] of [
  ["x402 2", "evm", "/evm/weather"],
  ["x402 2", "arc", "/arc/weather"],
  ["x402 2", "sol", "/sol/weather"],
  ["x402 1", "evm", "/v1/evm/weather"],
  ["x402 1", "sol", "/v1/sol/weather"],
  ["Permit2", "evm", "/permit2/weather"],
  ["upto", "evm", "/upto/weather"],
  ["MPP", "evm", "/mpp/evm/weather"],
  ["MPP", "arc", "/mpp/arc/weather"],
  ["MPP", "sol", "/mpp/sol/weather"],
  ["MPP without a challenge nonce", "evm", "/mpp/no-challenge-nonce/weather"],
  ["MPP from an older mppx", "evm", "/mpp/older/weather"],
  ["an MCP tool by MPP", "evm", "/mpp/evm/mcp", TOOL_FLAGS],
  ["an MCP tool by MPP", "sol", "/mpp/sol/mcp", TOOL_FLAGS],
  ["x402 offered with MPP", "evm", "/mpp/dual/weather"],
  ["x402 with mppx's route binding", "evm", "/mpp/route-bound/weather"],
  ["x402 with mppx's route binding and sign-in", "evm", "/mpp/route-bound-siwx/weather"],
  ["an MCP tool in a session", "evm", "/mcp-seller", TOOL_FLAGS],
  ["a stateless MCP tool", "sol", "/mcp-seller/stateless", TOOL_FLAGS],
]) {
  test(`${kind} on ${chain} is paid once, and verified on chain`, async () => {
    const { runCommand, getAmountCharged } = await createBuyer(chain);
    const pay = () => runCommand("pay", testbed.url + path, "--request-key", "order", ...flags);
    const [original, replay] = [await pay(), await pay()];
    await testbed.chains[chain].advanceClock(15);
    await runCommand("reconcile");
    await testbed.chains[chain].rewindClock?.();

    assert.deepEqual([original.outcome, original.paid, original.result.sky, replay.replayed], ["ok", true, "clear", true]);
    assert.equal(await getAmountCharged(), PRICE);
    const { payments } = await runCommand("history");
    assert.deepEqual(payments.map(({ state, verified, amount_atomic }) => [state, verified, amount_atomic]), [["settled", true, String(PRICE)]]);
  });
}

for (const chain of ["evm", "sol"]) {
  test(`sign-in-with-x on ${chain} makes the second request free`, async () => {
    const { runCommand, getAmountCharged } = await createBuyer(chain);
    const [first, second] = [await runCommand("pay", `${testbed.url}/siwx/article`), await runCommand("pay", `${testbed.url}/siwx/article`)];

    assert.deepEqual([first.paid, second.paid, second.result], [true, false, first.result]);
    assert.equal(await getAmountCharged(), PRICE);
  });
}

/** Returns the JSON report of `command`, which must exit with a non-zero status. */
const readFailure = (command) => command.then((report) => assert.fail(`expected a failure: ${JSON.stringify(report)}`), ({ stdout }) => JSON.parse(stdout));

for (const [term, chain, path] of [
  ["splits", "sol", "/mpp/sol-splits/weather"],
  ["tokenProgram", "sol", "/mpp/sol-token-2022/weather"],
  ["fee", "sol", "/mpp/sol-own-fee/weather"],
  ["tempoSettlementBinding", "evm", "/mpp/tempo-binding/weather"],
]) {
  test(`an offer with an unmet term (${term}) on ${chain} is not signed`, async () => {
    const { runCommand } = await createBuyer(chain);
    const report = await readFailure(runCommand("pay", testbed.url + path));

    assert.deepEqual([report.reason, report.paid], ["no_supported_offer", false]);
    assert.match(report.message, new RegExp(term));
    assert.deepEqual((await runCommand("history")).payments, []);
  });
}

test("the problem detail of a rejected MPP payment is the seller_message", async () => {
  const { runCommand, getAmountCharged } = await createBuyer("evm", { FARTHING_WAIT_SECONDS: "2" });
  const report = await readFailure(runCommand("pay", `${testbed.url}/mpp/refusing/weather`));

  assert.equal(report.seller_message, "Payment verification failed: insufficient_funds.");
  assert.equal(await getAmountCharged(), 0n);
});
