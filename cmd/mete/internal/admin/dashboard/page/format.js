const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const money = new Intl.NumberFormat("en", {
  style: "currency",
  currency: "USD",
  maximumFractionDigits: 6,
  trailingZeroDisplay: "stripIfInteger",
});

export const exactDollars = (millionths) => money.format(millionths / 1e6);

// dollars stops at cents above a dollar. It rounds down, so that a budget does not look spent before it is.
export function dollars(millionths) {
  const underACent = Math.abs(millionths) > 1e6 ? millionths % 1e4 : 0;
  return exactDollars(millionths - underACent);
}

// keyText takes a key's [name, value] pairs.
export const keyText = (pairs) => pairs.map(([name, value]) => `${name}=${value}`).join(" ") || "all requests";

export const count = (n) => whole.format(n);
export const compact = (n) => short.format(n);
export const plural = (n, noun) => `${count(n)}\u00a0${noun}${n === 1 ? "" : "s"}`;
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

export function date(time) {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
}

export function rate(n) {
  if (n >= 1e5) return compact(n);
  if (n >= 10 || n === 0) return count(Math.round(n));
  return Math.max(n, 0.1).toFixed(1);
}

// duration rounds up, so that a wait is never understated.
export function duration(ms) {
  if (ms < 1000) return `${Math.ceil(ms)} ms`;
  const seconds = Math.ceil(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  const minutes = Math.ceil(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.ceil(minutes / (24 * 60))} days`;
  return minutes % 60 === 0 ? `${hours} h` : `${hours} h ${minutes % 60} min`;
}
