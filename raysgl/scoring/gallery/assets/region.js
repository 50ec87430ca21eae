// Drawing --region on a training picture.

import { byId, fill, h } from "dom";
import { placed } from "pictures";

export function drawRegionTool({ jpeg, size, box }) {
  const outline = h("div.outline", { hidden: !box });
  const image = h("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "A training picture", draggable: "false" });
  const frame = h("div.drawing", {}, image, outline);
  const flag = h("code", { id: "region-flag" }, "Drag over the picture");
  let start = null;

  function pointOf({ clientX, clientY }) {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(1, Math.max(0, share)));
  }

  function show(shares) {
    placed(outline, shares).hidden = false;
    flag.textContent = `--region ${shares.map((share, place) => Math.round(share * size[place % 2]))}`;
  }

  frame.onpointerdown = (event) => {
    start = pointOf(event);
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => {
    if (!start || !event.buttons) return;
    const end = pointOf(event);
    show([Math.min, Math.max].flatMap((ends) => [0, 1].map((axis) => ends(start[axis], end[axis]))));
  };
  if (box) show(box);
  fill(byId("region"), frame, h("p", {}, h("span.muted", {}, "Search again, into a new folder, with: "), flag));
}
