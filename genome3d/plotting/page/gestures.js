// The mouse, touch and keyboard input that moves the camera and picks beads.
"use strict";

// The pixels that a pointer may move during a click.
const DRAG_THRESHOLD = 5;

// One pointer rotates, or pans with Shift or the right button. Two pinch, pan and twist.
function addGestureListeners(stage, { onHover, onTap }) {
  const { canvas } = stage;
  const pointers = new Map();
  let dragDistance = 0;
  const measurePinch = () => {
    const [[x, y], [otherX, otherY]] = pointers.values();
    const [dx, dy] = [otherX - x, otherY - y];
    return [x + dx / 2, y + dy / 2, Math.hypot(dx, dy) + 1, Math.atan2(dy, dx)];
  };
  const pickEvent = (event) =>
    stage.pick(event.offsetX, event.offsetY, event.pointerType === "touch" ? 16 : 5);
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    dragDistance = pointers.size > 1 || event.button ? Infinity : 0;
  };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return onHover(pickEvent(event));
    const [x, y] = pointers.get(event.pointerId),
      before = pointers.size > 1 && measurePinch();
    const [right, down] = [event.offsetX - x, event.offsetY - y];
    dragDistance = Math.max(dragDistance, Math.hypot(right, down));
    if (dragDistance < DRAG_THRESHOLD) return;
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    if (before) {
      const after = measurePinch();
      stage.pan(after[0] - before[0], after[1] - before[1]);
      stage.zoomBy(after[2] / before[2]);
      stage.rotate(0, 0, Math.sin(after[3] - before[3]));
    } else if (event.shiftKey || event.buttons & 6) {
      stage.pan(right, down);
    } else {
      stage.rotate(right / 150, down / 150);
    }
    onHover(undefined);
    stage.scheduleDraw();
  };
  canvas.onpointerup = (event) =>
    pointers.delete(event.pointerId) && dragDistance < DRAG_THRESHOLD && onTap(pickEvent(event));
  canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointerleave = () => onHover(undefined);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    stage.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)));
    stage.scheduleDraw();
  };
  canvas.onkeydown = (event) => {
    const angles = {
      ArrowLeft: [-0.1, 0],
      ArrowRight: [0.1, 0],
      ArrowUp: [0, -0.1],
      ArrowDown: [0, 0.1],
    }[event.key];
    const factor = { "+": 1.2, "-": 1 / 1.2 }[event.key];
    if ((!angles && !factor) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (angles) stage.rotate(...angles);
    else stage.zoomBy(factor);
    stage.scheduleDraw();
  };
  new ResizeObserver(() => stage.draw()).observe(canvas);
}
