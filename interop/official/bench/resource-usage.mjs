// Reads the CPU and memory usage of a process and its descendants from /proc.
import { readdirSync, readFileSync } from "node:fs";

const TICK_MS = 10;

export function readResourceUsage(rootPid) {
  const tree = listProcessTree(rootPid);
  const sum = (read) => tree.reduce((total, entry) => total + read(entry), 0);
  const sumMegabytes = (field) => sum(({ pid }) => Number(readProcFile(pid, "status").match(`${field}:\\s+(\\d+)`)?.[1] ?? 0)) / 1024;
  return { cpuMs: sum(({ ticks }) => ticks) * TICK_MS, residentMb: sumMegabytes("VmRSS"), peakMb: sumMegabytes("VmHWM") };
}

function listProcessTree(rootPid) {
  const processes = readdirSync("/proc").map(Number).filter(Boolean).map(readProcessStat);
  const tree = [readProcessStat(rootPid)];
  for (const { pid } of tree) tree.push(...processes.filter(({ parentPid }) => parentPid === pid));
  return tree;
}

/** `ticks` is user and system time, including that of exited children. */
function readProcessStat(pid) {
  const fields = readProcFile(pid, "stat").split(") ").at(-1).split(" ").map(Number);
  return { pid, parentPid: fields[1], ticks: fields[11] + fields[12] + fields[13] + fields[14] };
}

function readProcFile(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return ""; // the process has exited
  }
}
