import { $ } from "./page.js";

/** Returns a JPEG File from the webcam, or undefined if the user closes the dialog. */
export async function capturePhoto() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the camera only over HTTPS or on localhost.");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user", width: 1280 } }).catch(() => {
    throw new Error("The camera did not open. Allow it in your browser, or choose a file.");
  });
  const dialog = $("#camera");
  const [video, captureButton] = [$("video", dialog), $("[value=capture]", dialog)];
  try {
    captureButton.disabled = true;
    video.srcObject = stream;
    video.onplaying = () => Object.assign(captureButton, { disabled: false }).focus();
    dialog.returnValue = "";
    dialog.showModal();
    await new Promise((resolve) => (dialog.onclose = resolve));
    if (dialog.returnValue !== "capture") return;
    const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
    canvas.getContext("2d").drawImage(video, 0, 0);
    const blob = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.95 });
    return new File([blob], "camera.jpg", { type: blob.type });
  } finally {
    for (const track of stream.getTracks()) track.stop();
  }
}
