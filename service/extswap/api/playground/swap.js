// The Swap tab.

import { $, catchErrors, getFormValues, runWithProgress, setBlobUrl, setDownload } from "./page.js";

const form = $("#swap form");
const [source, target] = form.querySelectorAll("photo-slot");
const [compare, slider] = [$(".compare", form), $("[data-compare]", form)];

slider.oninput = () => compare.style.setProperty("--split", `${slider.value}%`);

form.onsubmit = catchErrors(async () => {
  const fields = {
    source: source.requireFile(),
    target: target.requireFile(),
    ...getFormValues(form, "strength", "refine_steps"),
  };
  if (source.selectedFace) fields.source_face = source.selectedFace;
  if (target.selectedFace) fields.target_face = target.selectedFace;
  const result = await runWithProgress({ route: "swap", fields }, "swap.jpg");

  const [after, before] = compare.children;
  await setBlobUrl(after, "src", result).decode();
  before.hidden = await setBlobUrl(before, "src", fields.target).decode().then(() => false, () => true);
  compare.style.setProperty("--ratio", after.naturalWidth / after.naturalHeight);
  setDownload($("[data-result] a", form), result, result.type === "image/png" ? "swap.png" : "swap.jpg");
  compare.hidden = $("[data-result]", form).hidden = false;
  compare.previousElementSibling.hidden = true;
  compare.scrollIntoView({ block: "nearest" });
});
