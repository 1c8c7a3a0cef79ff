// Runs each line's argv through sandbox-runtime's library, and answers with the seconds that it took.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [library, settings] = process.argv.slice(2);
const { SandboxManager } = await import(library);
await SandboxManager.initialize(JSON.parse(readFileSync(settings)));
for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line).map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");
  const started = performance.now();
  const { status } = spawnSync(await SandboxManager.wrapWithSandbox(command), { shell: true });
  SandboxManager.cleanupAfterCommand();
  console.log(JSON.stringify([status, (performance.now() - started) / 1000]));
}
await SandboxManager.reset();
