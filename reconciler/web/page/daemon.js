// Questions to the daemon.

// The token goes in a header and never in a cookie or an address, so no other site can use it, and no log holds it.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (text) => sessionStorage.setItem("token", text),
  forget: () => sessionStorage.removeItem("token"),
};

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const patience = 30_000;

export async function ask(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(query.size ? `${path}?${query}` : path, { headers, signal: AbortSignal.timeout(patience) });
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({}));
    throw new Refusal(response.status, error ?? `${response.status} ${response.statusText}`);
  }
  return response.json();
}

const remembered = new Map();

// After a failure, the next answers may come from another daemon, or for another token.
export const forgetAnswers = () => remembered.clear();

// askOnce gives a route's last answer again, while the question and its version are the same.
export async function askOnce(path, parameters, version) {
  const question = JSON.stringify([parameters, version]);
  if (remembered.get(path)?.question !== question) remembered.set(path, { question, answer: await ask(path, parameters) });
  return remembered.get(path).answer;
}
