// The Project and morph tab.

import { decodeImageFile } from "./api.js";
import { $, catchErrors, createElement, getFormValues, runWithProgress, setBlobUrl, setDownload } from "./page.js";

const form = $("#morph form");
const [start, end] = form.querySelectorAll("photo-slot");
const [preview, resultRow] = [$(".card .preview", form), $("[data-result]", form)];

function showResult(blob, note) {
  const media = blob.type.startsWith("video/")
    ? createElement("video", { controls: true, autoplay: true, loop: true, muted: true, playsInline: true })
    : createElement("img", { alt: note });
  URL.revokeObjectURL(preview.firstElementChild.src);
  preview.replaceChildren(setBlobUrl(media, "src", blob));
  $(".note", resultRow).textContent = note;
  resultRow.hidden = false;
  preview.scrollIntoView({ block: "nearest" });
}

async function projectStart() {
  const fields = { image: start.requireFile(), ...getFormValues(form, "steps") };
  const result = await runWithProgress({ route: "project", fields }, "latent.json");
  const { latent, reconstruction, error } = JSON.parse(await result.text());
  showResult(decodeImageFile(reconstruction, "face"), `Reconstructed from its latent, with error ${error.toFixed(3)}`);
  setDownload($("a", resultRow), new Blob([JSON.stringify(latent)]), "latent.json").textContent = "Download latent";
}

async function renderMorph() {
  const fields = { start: start.requireFile(), end: end.requireFile(), ...getFormValues(form, "steps", "frames", "format") };
  const fileName = `morph.${fields.format}`;
  const animation = await runWithProgress({ route: "morph", fields }, fileName);
  showResult(animation, "The morph");
  setDownload($("a", resultRow), animation, fileName).textContent = "Download";
}

form.onsubmit = catchErrors((event) => (event.submitter?.value === "project" ? projectStart() : renderMorph()));
