// The TypeScript SDK's server on Streamable HTTP. It prints its port, takes only
// the bearer token that is its argument, and ends with its input.
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const text = (text) => ({ content: [{ type: "text", text }] });
const sessions = new Map();

async function newSession() {
  const server = new McpServer({ name: "remote", version: "1" });
  server.registerTool("greet", {}, () => text("hello"));
  server.registerTool("erase", {}, () => text("erased"));
  // The question is not tied to the call, so it goes on the stream that the client opens by GET.
  server.registerTool("ask", {}, async () => {
    const requestedSchema = { type: "object", properties: {} };
    return text((await server.server.elicitInput({ message: "Well?", requestedSchema })).action);
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: () => crypto.randomUUID(),
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

const web = createServer(async (request, response) => {
  if (request.headers.authorization !== `Bearer ${process.argv[2]}`) {
    return response.writeHead(401).end();
  }
  const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await newSession());
  await transport.handleRequest(request, response);
});
web.listen(0, "127.0.0.1", () => console.log(web.address().port));
process.stdin.on("end", () => process.exit()).resume();
