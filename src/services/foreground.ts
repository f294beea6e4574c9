/** Each logs JSON to stderr, handles signals, resolves when stopped, and throws ServiceError. */
import type { AgentOptions, FrameworkOptions, MasterOptions } from "./options.ts";

export declare function runMaster(dir: string, options: MasterOptions): Promise<void>;
export declare function runAgent(dir: string, options: AgentOptions): Promise<void>;
export declare function runFramework(dir: string, options: FrameworkOptions): Promise<void>;
