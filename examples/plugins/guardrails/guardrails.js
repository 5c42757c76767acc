// Shows the limits at the foot of the page that loads this script.
fetch("/plugins/guardrails/limits")
  .then((reply) => (reply.ok ? reply.json() : Promise.reject(new Error(reply.statusText))))
  .then((limits) => {
    const note = document.createElement("footer");
    note.textContent = `By default, a cluster is taken down after ${limits.idle_minutes} idle minutes.`;
    if (limits.capped) note.textContent += ` A task may have at most ${limits.max_gpus} GPUs.`;
    document.body.append(note);
  });
