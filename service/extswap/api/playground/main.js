// The entry point: tab navigation, the model description and the sample photos.

import { decodeImageFile, fetchApi, postRequest } from "./api.js";
import { $, catchErrors, showError } from "./page.js";
import "./photo-slot.js";
import "./swap.js";
import "./generate.js";
import "./morph.js";

const SAMPLES_PER_SLOT = 4;
const tabs = [...document.querySelectorAll("[role=tab]")];

function selectTab(selectedTab) {
  for (const tab of tabs) {
    tab.ariaSelected = tab === selectedTab;
    tab.tabIndex = tab === selectedTab ? 0 : -1;
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== selectedTab;
  }
  $("#command").hidden = true;
  showError(null);
}

tabs.forEach((tab, index) => {
  tab.onclick = () => selectTab(tab);
  tab.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!step) return;
    const nextTab = tabs.at((index + step) % tabs.length);
    nextTab.focus();
    selectTab(nextTab);
  };
});

const loadModelAndSamples = catchErrors(async () => {
  const [model] = (await (await fetchApi("models")).json()).models;
  $("#model").textContent = `Model: ${model.name}, ${model.resolution} px, ${model.licence}.`;
  const json = { count: 2 * SAMPLES_PER_SLOT, age: [25, 70] };
  const response = await postRequest({ route: "generate", json }, { accept: "application/json" });
  const { images } = await response.json();
  const files = images.map((image) => decodeImageFile(image, `seed${image.seed}.jpg`));
  document.querySelectorAll("photo-slot").forEach((slot, index) => {
    slot.showSamples(index % 2 ? files.slice(SAMPLES_PER_SLOT) : files.slice(0, SAMPLES_PER_SLOT));
  });
});

selectTab(tabs[0]);
$("#api-key").onchange = loadModelAndSamples;
loadModelAndSamples();
