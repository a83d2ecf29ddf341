// <photo-slot>: an input for one photo, from a file, a drop, a paste, the camera or a sample.
// With the `selectable` attribute the user can select a detected face, and with `allow-all` all.

import { postRequest } from "./api.js";
import { capturePhoto } from "./camera.js";
import { $, catchErrors, createElement, setBlobUrl } from "./page.js";

export class PhotoSlot extends HTMLElement {
  file = null;
  #faceIndex = 0;

  connectedCallback() {
    this.append($("#photo-slot-template").content.cloneNode(true));
    this.label = this.getAttribute("label");
    $("h2", this).append(this.label, createElement("small", { textContent: this.getAttribute("hint") }));
    $(".preview", this).ariaLabel = `${this.label}: drop or paste a photo`;
    $(".photo img", this).alt = `${this.label} photo`;

    const fileInput = $("[type=file]", this);
    const addHandler = (target, type, handler) => target.addEventListener(type, catchErrors(handler));
    addHandler($("[data-file]", this), "click", () => fileInput.click());
    addHandler(fileInput, "change", () => this.loadFile(fileInput.files[0]).finally(() => (fileInput.value = "")));
    addHandler($("[data-camera]", this), "click", async () => this.loadFile(await capturePhoto()));
    addHandler($("[type=checkbox]", this), "change", () => this.#selectFace(this.#faceIndex));
    addHandler(this, "drop", (event) => this.loadFile(event.dataTransfer.files[0]));
    for (const type of ["dragover", "dragleave", "drop"]) {
      this.addEventListener(type, () => this.classList.toggle("drag-over", type === "dragover"));
    }
  }

  get selectedFace() {
    return $("[type=checkbox]", this).checked ? "all" : this.#faceIndex;
  }

  requireFile() {
    if (!this.file) throw new Error(`Choose the ${this.label.toLowerCase()} photo first.`);
    return this.file;
  }

  showSamples(files) {
    const buttons = files.map((file, index) => {
      const button = createElement("button", { type: "button", onclick: catchErrors(() => this.loadFile(file)) });
      button.append(setBlobUrl(createElement("img", { alt: `${this.label} sample ${index + 1}` }), "src", file));
      return button;
    });
    $(".samples", this).replaceChildren(...buttons);
  }

  async loadFile(file) {
    if (!file) return;
    this.file = file;
    const [photo, allFacesLabel] = [$(".photo", this), $(".all-faces", this)];
    const image = setBlobUrl($("img", photo), "src", file);
    photo.replaceChildren(image);
    $("input", allFacesLabel).checked = false;
    this.#faceIndex = 0;
    // The service decodes formats that a browser cannot display, such as HEIC.
    const canPreview = await image.decode().then(() => true, () => false);
    photo.classList.toggle("no-preview", !canPreview);
    photo.style.setProperty("--ratio", canPreview ? image.naturalWidth / image.naturalHeight : 3);
    Object.assign($(".empty", this), { hidden: canPreview, textContent: `${file.name} has no preview here.` });
    [image.hidden, photo.hidden, allFacesLabel.hidden] = [!canPreview, false, true];

    const { faces } = await (await postRequest({ route: "detect", fields: { image: file } })).json();
    if (file !== this.file) return; // replaced during the request
    if (!faces.length) throw new Error(`No face was found in the ${this.label.toLowerCase()} photo.`);
    if (!this.hasAttribute("selectable")) return;
    photo.append(...faces.map((face) => this.#createFaceButton(face, image)));
    allFacesLabel.hidden = faces.length < 2 || !this.hasAttribute("allow-all");
    this.#selectFace(0);
  }

  #createFaceButton({ index, box: [left, top, right, bottom] }, { naturalWidth: width, naturalHeight: height }) {
    const button = createElement("button", { type: "button", className: "face", ariaLabel: `${this.label} face ${index + 1}` });
    const fractions = {
      left: left / width,
      top: top / height,
      width: (right - left) / width,
      height: (bottom - top) / height,
    };
    for (const [property, fraction] of Object.entries(fractions)) button.style[property] = `${100 * fraction}%`;
    button.onclick = () => {
      $("[type=checkbox]", this).checked = false;
      this.#selectFace(index);
    };
    return button;
  }

  #selectFace(index) {
    this.#faceIndex = index;
    this.querySelectorAll(".face").forEach((button, buttonIndex) => {
      button.ariaPressed = buttonIndex === index || this.selectedFace === "all";
    });
  }
}

customElements.define("photo-slot", PhotoSlot);

// A paste goes to the slot that has the focus, or else to the first empty one.
addEventListener("paste", (event) => {
  const [file] = event.clipboardData.files;
  const slots = [...document.querySelectorAll("section:not([hidden]) photo-slot")];
  const slot = document.activeElement.closest("photo-slot") ?? slots.find(({ file }) => !file) ?? slots.at(-1);
  if (file && slot) catchErrors(() => slot.loadFile(file))();
});
// Keep the browser from navigating to a file that is dropped outside a slot.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
