// Text from the user or the model goes into the page only through `element`, as text nodes.

const MOST_BARS = 20;
const CAPTIONS = {
  text: "Text",
  text_pair: "Second text",
  question: "Question",
  context: "Context",
  choices: "Choices, one on each line",
  optional: "Second text, if the model reads pairs",
  mask: "Text, with [MASK] for a missing word",
};
const $ = (id) => document.getElementById(id);
let model, running;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const passage = (...children) => element("p", { className: "passage" }, ...children);
const figure = (value) => element("p", { className: "figure" }, value.toFixed(3));
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function bars(scores, isChosen) {
  const rows = scores.toSorted((a, b) => b[1] - a[1]).slice(0, MOST_BARS).map(([name, score]) => {
    const fill = element("div", { className: "fill" });
    fill.style.width = percent(score);
    return element(
      "div", { className: isChosen(name) ? "bar chosen" : "bar" },
      element("span", { className: "name" }, name),
      element("div", { className: "track" }, fill),
      element("span", { className: "share" }, percent(score)),
    );
  });
  return element("div", { className: "bars" }, ...rows);
}

function highlighted(text, spans) {
  const letters = Array.from(text); // offsets count code points, and JavaScript's own indices do not
  const labels = [...new Set(spans.map((span) => span.label))].sort();
  const shown = passage();
  let done = 0;
  for (const { start, end, label, score } of spans) {
    const mark = element("mark", { title: percent(score) }, letters.slice(start, end).join(""));
    if (label) {
      mark.dataset.label = label;
      mark.style.setProperty("--hue", 212 + 137 * labels.indexOf(label));
    }
    shown.append(letters.slice(done, start).join(""), mark);
    done = end;
  }
  shown.append(letters.slice(done).join(""));
  return shown;
}

const VIEWS = {
  classify: (found) => [bars(Object.entries(found.scores), (name) => name === found.label)],
  multilabel: (found) => [bars(Object.entries(found.scores), (name) => found.labels.includes(name))],
  regress: (found) => [figure(found.score)],
  embed: (found) => [figure(found.score)],
  tag: (found) => [highlighted(found.input[0], found.spans)],
  answer: (found) => [found.text ? highlighted(found.input[1], [found]) : passage("The context has no answer.")],
  choose: (found) => [bars(found.scores.map((score, at) => [found.input[at + 1], score]), (name) => name === found.text)],
  "fill-mask": (found) => [
    passage(found.text),
    ...found.masks.map(({ candidates }) =>
      bars(candidates.map(({ token, score }) => [token, score]), (name) => name === candidates[0].token)),
  ],
};

async function request(route, body, signal) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${$("key").value}` };
  const reply = await fetch(route, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  if (!reply.ok) throw new Error((await reply.json()).error.message);
  return reply;
}

async function predict(texts, signal) {
  const input = model.task === "choose" ? [texts[0], ...texts[1].split("\n").filter((line) => line.trim())] : texts;
  const reply = await request("predict", { inputs: [input.length > 1 ? input : input[0]] }, signal);
  const { results: [found], warnings } = await reply.json();
  $("result").replaceChildren(...(VIEWS[found.masks ? "fill-mask" : model.task]?.(found) ?? [passage(found.text)]));
  note(warnings);
}

async function compare(texts, signal) {
  const { data, warnings } = await (await request("v1/embeddings", { input: texts }, signal)).json();
  const [a, b] = data.map((each) => each.embedding);
  const dot = (x, y) => x.reduce((sum, value, at) => sum + value * y[at], 0);
  $("result").replaceChildren(figure(dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b)) || 0));
  note(warnings);
}

async function stream([prompt], signal) {
  const reply = await request("v1/completions", { prompt, stream: true }, signal);
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  const written = passage();
  $("result").replaceChildren(written);
  for (let part, held = ""; !(part = await reader.read()).done; ) {
    const events = (held + part.value).split("\n\n");
    held = events.pop();
    for (const event of events.filter((each) => each !== "data: [DONE]")) {
      const { choices, error, warnings } = JSON.parse(event.slice("data: ".length));
      if (error) throw new Error(error.message);
      written.append(choices[0].text);
      note(warnings);
    }
  }
}

function note(messages) {
  $("notes").replaceChildren(...messages.map((message) => element("p", {}, message)));
}

async function run() {
  running?.abort();
  const own = (running = new AbortController());
  const texts = [...$("fields").querySelectorAll("textarea")]
    .filter((field) => field.value || field.name !== "optional")
    .map((field) => field.value);
  const writes = ["lm", "seq2seq"].includes(model.task) && texts.length === 1 && !/\[MASK]|<mask>/.test(texts[0]);
  const began = performance.now();
  $("result").replaceChildren();
  note([]);
  $("stop").hidden = !writes;
  $("status").textContent = "Running…";
  try {
    await (writes ? stream : model.task ? predict : compare)(texts, own.signal);
  } catch (error) {
    if (!own.signal.aborted) note([error.message]);
  }
  if (running !== own) return;
  $("stop").hidden = true;
  $("status").textContent = `Took ${Math.round(performance.now() - began)} ms.`;
}

async function open() {
  try {
    model = await (await request("health")).json();
  } catch (error) {
    return note([error.message]);
  }
  $("unlock").hidden = Boolean(model.model);
  note(!model.model && $("key").value ? ["That is not this server's key."] : []);
  if (!model.model) return;
  const isSimilarity = !model.task || model.task === "embed";
  const fields = isSimilarity ? ["text", "text_pair"] : model.task === "fill-mask" ? ["mask"] : model.fields;
  if (model.may_pair) fields.push("optional");
  document.title = $("name").textContent = model.model;
  $("about").textContent = `${isSimilarity ? "cosine of two texts" : model.task} · ${model.family} · ${model.precision} ·`;
  $("fields").replaceChildren(...fields.map((name) =>
    element("label", {}, CAPTIONS[name], element("textarea", { name, rows: name === "question" ? 1 : 4, dir: "auto" }))));
  $("ask").hidden = false;
  $("fields").querySelector("textarea").focus();
}

for (const [id, action] of [["ask", run], ["unlock", open]]) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}
$("ask").addEventListener("keydown", (event) => {
  // While a Hangul syllable is being composed, Enter comes twice.
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) $("ask").requestSubmit();
});
$("stop").addEventListener("click", () => running.abort());
open();
