// Each recipe is run with PROXY set to the proxy's base URL for its upstream, and prints what it got as JSON.
export const proxy = process.env.PROXY;
export const count = Number(process.env.COUNT ?? 1);

export async function report(recipe) {
  const result = await recipe().catch((error) => ({ error: error.message, status: error.status }));
  console.log(JSON.stringify(result));
}

export const times = (call) => Promise.all(Array.from({ length: count }, (_, number) => call(number)));
