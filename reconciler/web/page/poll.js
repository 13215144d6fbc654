// Poll asks a question again and again. Only one is under way at a time, so dragging the slider queues nothing up.
export class Poll {
  // answer is the last one, and failure what has gone wrong since.
  answer = null;
  failure = null;
  #outdated = false;
  #wake = () => {};

  // After each try it calls done, which returns how many milliseconds to wait, or false to wait for refresh.
  async run(learn, done) {
    for (;;) {
      this.#outdated = false;
      try {
        this.answer = await learn();
        this.failure = null;
      } catch (error) {
        this.failure = error;
      }
      const pause = done();
      if (this.#outdated) continue;
      await new Promise((resolve) => {
        this.#wake = resolve;
        if (pause) setTimeout(resolve, pause);
      });
    }
  }

  refresh() {
    this.#outdated = true;
    this.#wake();
  }
}
