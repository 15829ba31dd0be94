const sortAscending = (values) => values.toSorted((a, b) => a - b);

export function getMedian(values) {
  const sorted = sortAscending(values);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Returns the nearest-rank percentile. `fraction` is in (0, 1]. */
export const getPercentile = (values, fraction) => sortAscending(values)[Math.ceil(fraction * values.length) - 1];
