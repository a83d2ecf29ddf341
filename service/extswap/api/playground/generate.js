// The Generate tab.

import { $, catchErrors, createElement, getFormValues, runWithProgress, setDownload } from "./page.js";

const form = $("#generate form");
const zipButton = $("[data-zip]", form);
const downloadLink = createElement("a");
let displayedRequest;

function createFigure({ data, media_type, seed, age, gender }) {
  const label = `${Math.round(age)}, ${gender < 0.5 ? "feminine" : "masculine"}`;
  const figure = createElement("figure");
  figure.append(
    createElement("img", { src: `data:${media_type};base64,${data}`, alt: `A generated face that looks ${label}` }),
    createElement("figcaption", { innerText: `${label}\nSeed ${seed}` }),
  );
  return figure;
}

function buildRequest() {
  const { gender, min_age, max_age } = getFormValues(form, "gender", "min_age", "max_age");
  // The default seed is chosen here, so that the ZIP and the curl command give the same faces.
  const json = { seed: Math.floor(1e6 * Math.random()), gender };
  for (const [name, value] of Object.entries(getFormValues(form, "seed", "count", "truncation"))) {
    json[name] = Number(value);
  }
  if (min_age || max_age) json.age = [Number(min_age ?? 0), Number(max_age ?? 100)];
  return { route: "generate", json };
}

form.onsubmit = catchErrors(async () => {
  const request = buildRequest();
  const hasSeveralFaces = request.json.count > 1;
  const result = await runWithProgress(request, hasSeveralFaces ? "faces.zip" : "face.jpg", "application/json");
  $("#generate .grid").replaceChildren(...JSON.parse(await result.text()).images.map(createFigure));
  displayedRequest = request;
  zipButton.hidden = !hasSeveralFaces;
});

zipButton.onclick = catchErrors(async () => {
  const archive = await runWithProgress(displayedRequest, "faces.zip");
  setDownload(downloadLink, archive, "faces.zip").click();
});
