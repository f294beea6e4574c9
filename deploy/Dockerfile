# From the repository's root: docker build -f deploy/Dockerfile -t allot .
ARG NODE=node:20-slim
ARG NATS=nats:2.10.27

FROM ${NATS} AS nats

FROM ${NODE} AS build
WORKDIR /opt/allot
COPY package.json package-lock.json .npmrc tsconfig.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY scripts scripts
COPY src src
COPY web web
RUN node scripts/build.mjs --no-types && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${NODE}
COPY --from=nats /nats-server /usr/local/bin/
COPY --from=build /opt/allot/package.json /opt/allot/
COPY --from=build /opt/allot/node_modules /opt/allot/node_modules
COPY --from=build /opt/allot/dist /opt/allot/dist
COPY LICENSE /opt/allot/
RUN ln -s /opt/allot/dist/allot.js /usr/local/bin/allot \
  && mkdir -p /var/lib/allot /var/lib/allot-agent /etc/allot \
  && chown node /var/lib/allot /etc/allot
USER node
ENV ALLOT_DIR=/var/lib/allot/head
ENTRYPOINT []
CMD ["allot", "--help"]
