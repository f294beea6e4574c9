/** The part of the HTTP API for people who come and go: roles' defaults, and removals. */

import type { RemovedUser } from "../api/users.ts";
import type { RoleSettings } from "../api/wire.ts";
import type { RoleDefaults } from "../protocol/views.ts";
import { newKey } from "./keys.ts";
import { segment } from "./paths.ts";
import type { Transport } from "./transport.ts";

export class PeopleApi {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  roleDefaults(): Promise<RoleDefaults> {
    return this.#transport.json({ method: "GET", path: "/v1/role-defaults" });
  }

  setRoleDefaults(change: RoleSettings): Promise<{ defaults: RoleDefaults; warnings: string[] }> {
    return this.#transport.json({ method: "PATCH", path: "/v1/role-defaults", body: change });
  }

  async removeRole(name: string): Promise<{ name: string; warnings: string[] }> {
    return this.#transport.json({ method: "DELETE", path: `/v1/roles/${segment(name)}` });
  }

  async removeUser(name: string): Promise<RemovedUser> {
    const path = `/v1/users/${segment(name)}`;
    return this.#transport.json({ method: "DELETE", path, key: newKey() });
  }
}
