/** Posts a message as JSON. It may come again after a restart, and `id` lets the target tell. */
export async function post(url: string, id: string, body: string, signal: AbortSignal) {
  const headers = { 'content-type': 'application/json', 'idempotency-key': id };
  const response = await fetch(url, { method: 'POST', headers, body, signal });
  await response.body?.cancel();
  if (!response.ok) throw new Error(`The target answered ${response.status}.`);
}
