import manifest from "../../package.json" with { type: "json" };

/** A digest of the sources, which the build puts in. */
declare const ALLOT_BUILD: string | undefined;

/** Of the code in this process. Two builds of one release differ in the part after the `+`. */
export const VERSION = `${manifest.version}+${typeof ALLOT_BUILD === "string" ? ALLOT_BUILD : "source"}`;
