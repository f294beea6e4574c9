/** Whether srun can number ranks in this way. Only the part about nodes matters, as none is bound. */
export function isKnownDistribution(text: string): boolean {
  return /^(block|cyclic|\*|nopack)($|[:,])/i.test(text);
}
