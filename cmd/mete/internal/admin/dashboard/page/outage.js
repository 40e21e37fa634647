// An error that an outage caused goes when the outage does.

const timeToRead = 4000;
const notices = new Set();

// isOutage tells a failed call from one that the node understood and turned down.
export const isOutage = (error) => !error.status || error.status === 401 || error.status >= 500;

// clearOnRecovery is called once a node has been filled with news of the error.
export function clearOnRecovery(node, error) {
  if (isOutage(error)) notices.add({ node, content: node.firstChild, at: performance.now() });
}

// recovered is called whenever the node and its store are seen to be well.
export function recovered() {
  for (const notice of notices) {
    if (performance.now() - notice.at < timeToRead) continue;
    const saysSomethingElse = notice.node.firstChild !== notice.content;
    if (!saysSomethingElse) notice.node.replaceChildren();
    notices.delete(notice);
  }
}
