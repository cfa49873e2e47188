import { count, proxy, report } from "./report.js";
import fs from "node:fs";
import tinify from "tinify";

tinify.Client.API_ENDPOINT = proxy;
tinify.Client.CA_BUNDLE = fs.readFileSync(process.env.CA_FILE);
tinify.key = "unused";

await report(async () => {
  let started = 0;
  let intact = 0;
  const work = async () => {
    while (started < count) {
      const image = `image ${started++}`;
      const small = await tinify.fromBuffer(Buffer.from(image)).toBuffer();
      if (Buffer.from(small).toString() === `small ${image}`) intact++;
    }
  };
  await Promise.all(Array.from({ length: 12 }, work));
  return intact;
});
