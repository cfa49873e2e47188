import { proxy, report, times } from "./report.js";
import OpenAI from "openai";

const client = new OpenAI({ baseURL: proxy, apiKey: "unused", maxRetries: 0 });

async function ask(number) {
  const request = { model: "gpt-test", messages: [{ role: "user", content: `call ${number}` }] };
  if (number % 2 === 0) return (await client.chat.completions.create(request)).choices[0].message.content;
  let text = "";
  for await (const part of await client.chat.completions.create({ ...request, stream: true })) {
    text += part.choices[0].delta.content;
  }
  return text;
}

await report(() => times(ask));
