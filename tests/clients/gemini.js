import { proxy, report } from "./report.js";
import { GoogleGenAI } from "@google/genai";

const client = new GoogleGenAI({ apiKey: "unused", httpOptions: { baseUrl: proxy } });

await report(async () => {
  const file = await client.files.upload({ file: new Blob(["some notes"], { type: "text/plain" }) });
  const request = { model: "gemini-test", contents: [{ fileData: { fileUri: file.uri } }] };
  const results = [(await client.models.generateContent(request)).text];
  for await (const part of await client.models.generateContentStream(request)) results.push(part.text);
  return results;
});
