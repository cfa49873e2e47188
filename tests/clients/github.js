import { proxy, report } from "./report.js";
import { Octokit } from "@octokit/rest";

const client = new Octokit({ baseUrl: proxy });

await report(() => client.paginate(client.rest.issues.listForRepo, { owner: "a", repo: "b" }));
