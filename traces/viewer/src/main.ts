import type { Page } from "./data";
import { type Child, fill, html } from "./dom";
import { launchesPage } from "./launches";
import { pipelinePage } from "./pipeline";
import { profilesPage } from "./profile/page";

function contentsOf(page: Page): [title: string, body: Child] {
  if ("runs" in page) return launchesPage(page.runs);
  return "profiles" in page ? profilesPage(page.profiles) : pipelinePage(page.pipeline);
}

const [title, body] = contentsOf(JSON.parse(document.getElementById("data")!.textContent!));
document.title = `${title} · tpusim`;
fill(document.querySelector("main")!, html("h1", {}, title), body);
