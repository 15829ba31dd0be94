// A local chain with Arc testnet's id, and the sandbox's token at Arc's USDC address.
import { spawn } from "node:child_process";
import { readFile } from "node:fs/promises";
import { createTestClient, erc20Abi, http, parseAbi, parseEther, publicActions, walletActions } from "viem";
import { resolveAnvilPath } from "../../support/anvil.js";
import { waitForOutput } from "./farthing.js";

const USDC = "0x3600000000000000000000000000000000000000";
const TOKEN_BYTECODE_URL = new URL("../../../crates/farthing-sandbox/contracts/Usdc.hex", import.meta.url);
const ANVIL_FLAGS = "--host 127.0.0.1 --port 0 --chain-id 5042002 --block-time 1 --mixed-mining --slots-in-an-epoch 1";

export async function startArc() {
  const child = spawn(resolveAnvilPath(import.meta.url), ANVIL_FLAGS.split(" "), { stdio: ["ignore", "pipe", "inherit"] });
  const rpcUrl = `http://${await waitForOutput(child.stdout, /Listening on (\S+)/)}`;
  const client = createTestClient({ mode: "anvil", transport: http(rpcUrl), pollingInterval: 100 }).extend(publicActions).extend(walletActions);
  await client.setCode({ address: USDC, bytecode: `0x${(await readFile(TOKEN_BYTECODE_URL, "utf8")).trim().replace(/^0x/, "")}` });
  const [account] = await client.getAddresses();
  return {
    rpcUrl,
    async fund(address, amountAtomic) {
      await client.setBalance({ address, value: parseEther("1") });
      const mint = { abi: parseAbi(["function mint(address, uint256)"]), functionName: "mint", args: [address, amountAtomic] };
      await client.waitForTransactionReceipt({ hash: await client.writeContract({ ...mint, address: USDC, account, chain: null }) });
    },
    getBalance: (address) => client.readContract({ address: USDC, abi: erc20Abi, functionName: "balanceOf", args: [address] }),
    stop: () => child.kill(),
  };
}
