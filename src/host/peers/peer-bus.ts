/**
 * How executors poll each other when NATS may be gone: by UDP, as every frame stands alone. Each
 * executor makes a key as it starts, and its address holds the public half. The leader hands out
 * the voters' addresses over the bus, so a signature proves a vote with no certificate to expire.
 */
import { createPublicKey, generateKeyPairSync, sign, verify } from "node:crypto";
import { createSocket, type RemoteInfo } from "node:dgram";
import { once } from "node:events";
import { isIP, isIPv6 } from "node:net";
import * as z from "zod";
import {
  type Address,
  address,
  instanceOf,
  isAddress,
  kindOf,
  nameOf,
} from "../../protocol/address.ts";
import { pack, unpack } from "../../protocol/codec.ts";
import { type Logger, messageOf, throttledWarning } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import { addressTowards } from "../images/network.ts";

const SIGNATURE_BYTES = 64;
const MAX_DATAGRAM_BYTES = 1200;

/** Sender, receiver and frame. With the receiver signed too, a vote is of no use to a third. */
const bodySchema = z.tuple([z.custom<Address>(isAddress), z.string(), z.instanceof(Uint8Array)]);

export interface PeerBus extends Bus {
  /** `peer.HOST.PORT-KEY` */
  readonly self: Address;
}

function endpointOf(peer: Address): { host: string; port: number; key: string } {
  const [port, key = ""] = instanceOf(peer).split("-");
  return { host: nameOf(peer), port: Number(port), key };
}

/**
 * Adds peers to a bus, on the address by which this machine reaches `towards`. Closing it leaves
 * `bus` open. An executor that cannot listen still runs tasks.
 */
export async function joinPeers(bus: Bus, towards: string, log: Logger): Promise<PeerBus | null> {
  try {
    return await withPeers(bus, await addressTowards(towards), log);
  } catch (error) {
    log.warn({ err: error }, "cannot listen for other executors, so tasks run on when cut off");
    return null;
  }
}

async function withPeers(bus: Bus, host: string, log: Logger): Promise<PeerBus> {
  const warn = throttledWarning(log, "dropped a datagram between executors");
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const socket = createSocket(isIPv6(host) ? "udp6" : "udp4").unref();
  await once(socket.bind(0, host), "listening");
  socket.on("error", (error) => warn({ problem: error.message }));
  const key = Buffer.from(publicKey.export({ format: "jwk" }).x as string, "base64url");
  const self = address("peer", host, `${socket.address().port}-${key.toString("hex")}`);

  function send(to: Address, payload: Uint8Array): void {
    const { host, port } = endpointOf(to);
    const body = pack([self, to, payload]);
    try {
      if (!isIP(host)) throw new Error("that is no address");
      // One that cannot be sent is lost, as any other may be.
      socket.send([sign(null, body, privateKey), body], port, host, () => {});
    } catch (error) {
      warn({ to, problem: messageOf(error) });
    }
  }

  return {
    self,
    publish(to, from, payload) {
      if (kindOf(to) !== "peer") bus.publish(to, from, payload);
      else if (from === self) send(to, payload);
    },
    subscribe(to, receive) {
      if (to !== self) return bus.subscribe(to, receive);
      const hear = (datagram: Buffer, source: RemoteInfo): void => {
        try {
          receive(...unseal(datagram, source, self));
        } catch (error) {
          warn({ from: source.address, problem: messageOf(error) });
        }
      };
      socket.on("message", hear);
      return () => void socket.off("message", hear);
    },
    close: () => new Promise((resolve) => socket.close(resolve)),
  };
}

/** Only those who were told this executor's address get an answer, and only where they asked from. */
function unseal(datagram: Buffer, source: RemoteInfo, self: Address): [Address, Uint8Array] {
  if (datagram.length > MAX_DATAGRAM_BYTES) throw new Error("it is too long");
  const body = datagram.subarray(SIGNATURE_BYTES);
  const [from, to, payload] = bodySchema.safeParse(unpack(body)).data ?? [];
  if (!from || !payload || to !== self) throw new Error("it is not for this executor");
  const { host, port, key } = endpointOf(from);
  if (kindOf(from) !== "peer" || host !== source.address || port !== source.port)
    throw new Error("it is not from where it says");
  const x = Buffer.from(key, "hex").toString("base64url");
  const publicKey = createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x }, format: "jwk" });
  if (!verify(null, body, publicKey, datagram.subarray(0, SIGNATURE_BYTES)))
    throw new Error("its signature is wrong");
  return [from, payload];
}
