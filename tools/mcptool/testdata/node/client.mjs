// Drives a TypeScript SDK's client for the Go tests. The argument says where to
// connect; each line of input is a step, and each line of output its outcome.
import { createInterface } from "node:readline";

const { revision, url, command, roots } = JSON.parse(process.argv[2]);
const stateless = revision === "2026-07-28";
const load = async (...names) => Object.assign({}, ...(await Promise.all(names.map((name) => import(`@modelcontextprotocol/${name}`)))));
const sdk = stateless
  ? await load("client", "client/stdio")
  : await load("sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js");

const client = new sdk.Client(
  { name: "test", version: "1" },
  { capabilities: { elicitation: { form: {} }, ...(roots && { roots: {} }) }, ...(stateless && { versionNegotiation: { mode: { pin: revision } } }) },
);
let step = {};
let asked = [];
let faults = [];
client.onerror = (error) => faults.push(String(error));
client.setRequestHandler(stateless ? "elicitation/create" : sdk.ElicitRequestSchema, ({ params }) => {
  asked.push(params.message);
  return step.approve ? { action: "accept", content: { approve: true } } : { action: "decline" };
});
if (roots) {
  client.setRequestHandler(stateless ? "roots/list" : sdk.ListRootsRequestSchema, () => ({ roots: roots.map((uri) => ({ uri })) }));
}
await client.connect(
  url
    ? new sdk.StreamableHTTPClientTransport(new URL(url))
    : new sdk.StdioClientTransport({ command: command[0], args: command.slice(1), env: process.env }),
);

async function take({ name, arguments: args, _meta }) {
  if (!name) {
    const { tools } = await client.listTools({ _meta });
    return { text: tools.map((tool) => tool.name).sort().join(" ") };
  }
  const options = { timeout: 600_000 };
  const result = await client.callTool({ name, arguments: args, _meta }, ...(stateless ? [options] : [undefined, options]));
  return { isError: result.isError, text: result.content.map((part) => part.text).join("\n") };
}

for await (const line of createInterface({ input: process.stdin })) {
  [step, asked] = [JSON.parse(line), []];
  const outcome = await take(step).catch((error) => ({ thrown: String(error) }));
  console.log(JSON.stringify({ ...outcome, asked, faults }));
}
await client.close();
