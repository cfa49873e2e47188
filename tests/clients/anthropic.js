import { proxy, report } from "./report.js";
import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic({ baseURL: proxy, apiKey: "unused", maxRetries: 0 });

await report(async () => {
  const params = { model: "claude-test", max_tokens: 16, messages: [{ role: "user", content: "hello" }] };
  const batch = await client.messages.batches.create({ requests: [{ custom_id: "one", params }] });
  const results = [await client.messages.stream(params).finalText()];
  for await (const result of await client.messages.batches.results(batch.id)) results.push(result.custom_id);
  return results;
});
