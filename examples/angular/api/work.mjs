// What both APIs share: slow work, and a log of it for the browser tests.
const MAX_WORK_MS = 60_000;
const MAX_RECEIVED = 1_000;

/** The latest events, oldest first: `begun`, `upload`, `save`, `beacon` or `cancelled`. */
export const received = [];

export function receive(kind, body) {
  received.push({ kind, body });
  if (received.length > MAX_RECEIVED) received.shift();
}

export const refuse = (response, status, message) => response.status(status).json({ message });

/** Calls `answer` after as long as `?ms=` says, unless the client hangs up before that. */
export function slowly(request, response, body, answer) {
  const ms = Number(request.query.ms ?? 0);
  if (!(ms >= 0 && ms <= MAX_WORK_MS))
    return refuse(response, 400, `ms must be 0 to ${MAX_WORK_MS}.`);
  const timer = setTimeout(answer, ms);
  response.on('close', () => {
    clearTimeout(timer);
    if (!response.writableEnded) receive('cancelled', body);
  });
}
