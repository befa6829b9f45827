// Only the player last used holds any sound, so a page of many songs stays light.
let active = null;

class Player {
  sounds = new Map();
  current = null;
  position = 0;
  playing = false;
  role = "estimate";

  constructor(root) {
    this.root = root;
    [this.button, this.slider, this.clock] = [".play", "input", "time"].map((it) => root.querySelector(it));
    [this.tabs, this.panels] = [".tab", ".tracks"].map((it) => [...root.querySelectorAll(it)]);
    this.panel = this.panels[0];

    this.button.onclick = () => (this.playing ? this.pause() : this.play());
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
    this.tabs.forEach((tab, index) => (tab.onclick = () => this.showStem(index)));
    for (const track of root.querySelectorAll(".track")) {
      track.onclick = () => {
        this.role = track.dataset.role;
        this.play();
      };
    }
    root.closest("details").ontoggle = ({ target }) => target.open || this.pause();
    this.draw();
  }

  get track() {
    const withRole = (role) => this.panel.querySelector(`[data-role=${role}]`);
    return withRole(this.role) ?? withRole("estimate"); // a stem may have no reference
  }

  showStem(index) {
    this.panel = this.panels[index];
    this.panels.forEach((panel) => (panel.hidden = panel !== this.panel));
    press(this.tabs, this.tabs[index]);
    press(this.panel.children, this.track);
    if (this.playing) this.play();
  }

  play() {
    if (active !== this) active?.release();
    active = this;
    this.pause();
    for (const track of this.panel.children) this.soundOf(track); // loaded ahead, for a quick switch
    press(this.panel.children, this.track);
    const sound = (this.current = this.soundOf(this.track));
    sound.currentTime = this.position;
    sound.play().catch(({ name }) => {
      if (name === "AbortError" || sound !== this.current) return; // overtaken by the next switch
      this.pause();
      this.clock.textContent = "cannot play";
    });
    this.playing = true;
    this.draw();
  }

  pause() {
    this.current?.pause();
    this.readPosition();
    this.playing = false;
    this.draw();
  }

  seek(position) {
    this.position = position;
    if (this.current) this.current.currentTime = position;
    this.draw();
  }

  release() {
    this.pause();
    for (const sound of this.sounds.values()) sound.remove();
    this.sounds.clear();
    this.current = null;
  }

  soundOf(track) {
    const path = track.dataset.sound;
    if (!this.sounds.has(path)) {
      const sound = Object.assign(new Audio(path), { loop: true });
      sound.onpause = () => sound === this.current && sound.paused && this.playing && this.pause(); // a media key
      this.sounds.set(path, this.root.appendChild(sound));
    }
    return this.sounds.get(path);
  }

  readPosition() {
    if (this.playing && this.current.readyState) this.position = this.current.currentTime;
  }

  draw() {
    this.readPosition();
    const time = Number(this.root.dataset.start) + Math.floor(this.position);
    this.clock.textContent = `${Math.floor(time / 60)}:${String(time % 60).padStart(2, "0")}`;
    this.slider.value = this.position;
    this.root.style.setProperty("--progress", Math.min(1, this.position / this.slider.max));
    const label = this.playing ? "Pause" : "Play";
    if (this.button.textContent !== label) this.button.textContent = label; // Safari drops a click on replaced text
    cancelAnimationFrame(this.frame);
    if (this.playing) this.frame = requestAnimationFrame(() => this.draw());
  }
}

function press(buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
}

for (const root of document.querySelectorAll(".player")) new Player(root);
