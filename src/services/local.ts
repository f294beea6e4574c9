import type { DownResult, LocalProcess, UpOptions, UpResult } from "./options.ts";

export declare function up(dir: string, options: UpOptions): Promise<UpResult>;
export declare function down(dir: string): Promise<DownResult>;
export declare function localProcesses(dir: string): LocalProcess[];
