/** The Park–Miller generator: numbers from 0 to 1 that a seed decides. */
export function seeded(seed) {
  let state = seed;
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}
