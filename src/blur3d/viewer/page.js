// What viser has no setting for. This runs again at each connection, and server.py calls `blur3d`.

if (!window.blur3d) {
  const notice = document.createElement("div");
  notice.id = "blur3d-stopped";
  notice.role = "alert";
  notice.hidden = true;
  notice.textContent = "The server has stopped. Run blur3d view again, and this page goes on.";

  const sheet = '[style*="position: fixed"][style*="width: 20em"][style*="bottom: 0"]';
  const style = document.createElement("style");
  style.textContent = `
    #blur3d-stopped {
      position: fixed; inset: 0 0 auto; z-index: 1000; padding: 0.8em; pointer-events: none;
      background: #a3261cf0; color: white; font: 16px sans-serif; text-align: center;
    }
    /* On a phone, the panel takes the lower part of the window and covers nothing. */
    #root:has(${sheet}) { height: 52% !important; }
    ${sheet} { width: 100% !important; height: 48%; max-height: 48% !important; }
    ${sheet} [style*="width: 20em"] { width: 100vw !important; }
  `;
  document.body.append(notice, style);

  let address = "";
  let zooms = false;
  const call = (name, text = "") =>
    fetch(`${address}${name}?${encodeURIComponent(text)}`, { cache: "no-store" }).then(
      (response) => response.ok,
      () => false,
    );
  const sizes = new ResizeObserver(([canvas]) => call("width", canvas.contentRect.width));

  window.blur3d = {
    start(given) {
      address = given;
      zooms = false;
      notice.hidden = true;
      sizes.disconnect();
      sizes.observe(document.querySelector("canvas"));
    },
    // The tab keeps its measurements, so that they outlast a reload and the server.
    keep: (key, text) => sessionStorage.setItem(key, text),
    recall: (key) => call("recall", sessionStorage.getItem(key) ?? ""),
    zoom: (isOn) => (zooms = isOn),
  };

  // viser asks for the focus only once it has lost the server, and with the focus it tries a new
  // socket every second. After many failures a browser delays each one by longer than that, and
  // none opens again. So it is given the focus for one try, whenever the server answers.
  let mayTry = false;
  document.hasFocus = () => {
    notice.hidden = false;
    return mayTry;
  };
  let triedAt = -Infinity;
  setInterval(async () => {
    if (notice.hidden || performance.now() - triedAt < 6000 || !(await call("ping"))) return;
    if (notice.hidden) return;
    triedAt = performance.now();
    for (mayTry of [true, false]) window.dispatchEvent(new Event("focus"));
  }, 1000);

  // At a camera, the wheel enlarges its picture about the pointer, and does not leave it.
  let turned = null;
  document.addEventListener("wheel", (event) => {
    if (!zooms || event.target.tagName !== "CANVAS") return;
    event.preventDefault();
    event.stopPropagation();
    const box = event.target.getBoundingClientRect();
    const share = [(event.clientX - box.x) / box.width, (event.clientY - box.y) / box.height];
    if (turned === null) {
      setTimeout(() => {
        call("zoom", JSON.stringify([...share, turned]));
        turned = null;
      }, 80);
    }
    turned += event.deltaY * (event.deltaMode ? 30 : 1);
  }, { capture: true, passive: false });

  // A finger captures what it touches, and viser takes no click from a captured pointer.
  document.addEventListener("pointerdown", ({ target, pointerId }) => {
    if (target.tagName === "CANVAS") target.releasePointerCapture(pointerId);
  }, true);

  // A number is held to its range when its box is left, and a text box lacks its label.
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.inputMode === "decimal") event.target.blur();
  });
  new MutationObserver(() => {
    for (const label of document.querySelectorAll("label[for]")) {
      if (label.control || document.getElementById(label.htmlFor)) continue;
      let row = label;
      while (row && !row.querySelector("input")) row = row.parentElement;
      row?.querySelector("input").setAttribute("aria-label", label.textContent);
    }
  }).observe(document.body, { childList: true, subtree: true });

  // Time is held while the slider is.
  const control = (name) => {
    const label = [...document.querySelectorAll("label")].find((each) => each.textContent === name);
    return label && document.getElementById(label.htmlFor);
  };
  document.addEventListener("pointerdown", (event) => {
    if (!control("Frame")?.contains(event.target) || !control("Play")?.checked) return;
    control("Play").click();
    const done = new AbortController();
    const resume = () => {
      done.abort();
      if (!control("Play").checked) control("Play").click();
    };
    for (const end of ["pointerup", "pointercancel"]) {
      document.addEventListener(end, resume, { signal: done.signal });
    }
  }, true);
}
