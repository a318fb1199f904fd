import type { Page } from "./data";
import { fill, html } from "./dom";
import { launchesPage } from "./launches";
import { pipelinePage } from "./pipeline";

const page: Page = JSON.parse(document.getElementById("data")!.textContent!);
const [title, body] = "runs" in page ? launchesPage(page.runs) : pipelinePage(page.pipeline);
document.title = `${title} · tpusim`;
fill(document.querySelector("main")!, html("h1", {}, title), body);
