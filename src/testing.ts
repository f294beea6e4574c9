/** `allot/testing`: a user's scheduler against the real master and agents, on virtual time. */
export type { SimulatedAgent, Simulation, SimulationOptions } from "./client/simulation.ts";
export { simulate } from "./client/simulation.ts";
