// What viser has no setting for. `title` is defined in front of this.
document.title = title;

if (!document.getElementById("blur3d-stopped")) {
  const notice = document.createElement("div");
  notice.id = "blur3d-stopped";
  notice.role = "alert";
  notice.textContent = "The server has stopped. Run blur3d view again, and this page goes on.";

  const sheet = '[style*="position: fixed"][style*="width: 20em"][style*="bottom: 0"]';
  const style = document.createElement("style");
  style.textContent = `
    #blur3d-stopped {
      position: fixed; inset: 0 0 auto; z-index: 1000; padding: 0.8em;
      background: #a3261cf0; color: white; font: 16px sans-serif; text-align: center;
    }
    body:has(.tabler-icon-cloud-check) #blur3d-stopped { display: none; }
    /* On a phone, the panel takes the lower part of the window and covers nothing. */
    #root:has(${sheet}) { height: 52% !important; }
    ${sheet} { width: 100% !important; height: 48%; max-height: 48% !important; }
    ${sheet} [style*="width: 20em"] { width: 100vw !important; }
  `;
  document.body.append(notice, style);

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
