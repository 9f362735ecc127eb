// Shows one case: its image, the model's answer, and the maps.

import { ask, byId, complain, element, percent } from "./page.js";
import { resetZoom } from "./zoom.js";

const jpeg = (data) => `data:image/jpeg;base64,${data}`;

export class Viewer {
  constructor(session, onShown) {
    Object.assign(this, { session, onShown, asked: 0 });
    this.listClasses(session.classes);
    byId("method").querySelector("[value=guided]").disabled = !session.has_flags;
    byId("palette").value = localStorage.palette ?? "rainbow";
    for (const id of ["map-class", "method", "palette"]) {
      byId(id).onchange = (event) => {
        event.target.blur(); // The arrow keys go back to stepping.
        this.refresh();
      };
    }
    byId("opacity").oninput = () => this.setOpacity(byId("opacity").value);
    byId("opacity").onpointerup = (event) => event.target.blur();
    this.setOpacity(byId("opacity").value);
  }

  open(current) {
    this.current = current;
    byId("name").textContent = current.name;
    byId("map-class").value = -1;
    // Never one image under another's map.
    for (const image of document.querySelectorAll("#panes img")) image.removeAttribute("src");
    for (const image of document.querySelectorAll(".tissue")) image.src = `api/cases/${current.digest}/image`;
    resetZoom();
    return this.refresh();
  }

  toggleOverlay() {
    this.setOpacity(byId("overlay").style.opacity === "0" ? byId("opacity").value : 0);
  }

  setOpacity(value) {
    byId("overlay").style.opacity = value;
  }

  // One request at a time: holding an arrow key down must not queue work for skipped cases.
  async refresh() {
    this.asked += 1;
    document.body.classList.add("waiting");
    if (this.isAsking) return;
    this.isAsking = true;
    let asked, answer;
    do {
      asked = this.asked;
      answer = await this.fetchView().catch((error) => error);
    } while (asked !== this.asked);
    this.isAsking = false;
    const failed = answer instanceof Error;
    byId("side").hidden = failed;
    if (failed) {
      byId("overlay").removeAttribute("src");
      byId("notes").hidden = byId("members-box").hidden = true;
      complain(answer.message);
    } else {
      this.drawMaps(answer);
      this.drawAnswer(answer);
      this.onShown(this.current, answer);
    }
    document.body.classList.remove("waiting");
  }

  fetchView() {
    localStorage.palette = byId("palette").value;
    const settings = { class_index: byId("map-class").value, method: byId("method").value, palette: localStorage.palette };
    return ask(`cases/${this.current.digest}/view?${new URLSearchParams(settings)}`);
  }

  listClasses(classes) {
    const chosen = byId("map-class").value || -1;
    byId("map-class").replaceChildren(new Option("As predicted", -1), ...classes.map((name, n) => new Option(name, n)));
    byId("map-class").value = chosen;
  }

  drawMaps(view) {
    byId("overlay").src = jpeg(view.overlay);
    byId("size").textContent = view.size.join(" × ");
    byId("panes").style.setProperty("--shape", Math.min(3, view.size[0] / view.size[1]));
    byId("notes").textContent = view.notes.join(". ");
    byId("notes").hidden = !view.notes.length;
    byId("legend").style.background = `linear-gradient(90deg, ${this.session.palettes[localStorage.palette]})`;
    byId("measures").textContent =
      view.strength === null ? "" : `Strength ${view.strength.toFixed(1)} · concentration ${view.concentration.toFixed(2)}`;
    byId("members-box").hidden = !view.members.length;
    byId("members").replaceChildren(
      ...view.members.map(({ name, share, overlay }) =>
        element(
          "figure",
          {},
          element("img", { src: jpeg(overlay), alt: "" }),
          element("figcaption", {}, `${name} `, element("b", {}, share === null ? "" : `${Math.round(100 * share)}%`)),
        ),
      ),
    );
  }

  drawAnswer(view) {
    const { label } = this.current;
    const ranked = view.probabilities.map(([name, p], index) => ({ name, p, index })).sort((a, b) => b.p - a.p);
    this.listClasses(view.probabilities.map(([name]) => name));
    byId("title").textContent = [this.session.title, `model ${view.version}`].filter(Boolean).join(" · ");
    byId("predicted").textContent = view.predicted;
    byId("confidence").textContent = percent(ranked[0].p);
    byId("labelled").textContent = label ? `Labelled ${label}` : "";
    byId("labelled").classList.toggle("differs", label !== view.predicted);
    byId("flags").replaceChildren(...view.flags.map((flag) => element("li", {}, flag)));
    byId("probabilities").replaceChildren(...ranked.map((each) => this.bar(each, view)));
    byId("doubt").textContent =
      view.uncertainty === null
        ? "This model cannot flag unfamiliar images or artefacts. Train it again to get one that can."
        : `Uncertainty ${view.uncertainty.toFixed(2)} · unfamiliarity ${view.unfamiliarity.toFixed(2)}`;
  }

  bar({ name, p, index }, view) {
    const onclick = () => {
      byId("map-class").value = index;
      this.refresh();
    };
    const properties = { title: `Show the evidence for ${name}`, ariaPressed: String(name === view.map_class), onclick };
    const button = element("button", properties, element("span", {}, name), element("span", {}, percent(p)));
    button.style.setProperty("--p", percent(p));
    return button;
  }
}
