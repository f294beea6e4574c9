/** In the answers of a cluster with three masters: all their URLs, with commas between. */
export const GATEWAYS_HEADER = "allot-gateways";
