/** `allot/testing`: a user's scheduler against the real master and agents, on virtual time. */
export type { SimulatedAgent, Simulation, SimulationOptions } from "./library/simulation.ts";
export { simulate } from "./library/simulation.ts";
