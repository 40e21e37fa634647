// call fetches JSON, and posts the body if there is one. Its errors have a status if the server answered.
export async function call(path, body) {
  // A page opened as user:password@host may not fetch relative to that address.
  const url = new URL(path, location.origin + location.pathname);
  // With this header, a wrong token gets 401 and not the browser's prompt.
  const options = { signal: AbortSignal.timeout(8000), headers: { "X-Requested-With": "fetch" } };
  if (body) {
    options.method = "POST";
    options.headers["Content-Type"] = "application/json";
    options.body = JSON.stringify(body);
  }
  const response = await fetch(url, options);
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  const error = new Error(problem.detail ?? `status ${response.status}`);
  error.status = response.status;
  throw error;
}

// newest wraps call so that an answer which a later one has overtaken is null.
export function newest() {
  let asked = 0;
  let shown = 0;
  return async (path, body) => {
    asked++;
    const turn = asked;
    const answer = await call(path, body);
    if (turn < shown) return null;
    shown = turn;
    return answer;
  };
}
