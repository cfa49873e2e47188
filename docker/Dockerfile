# From the project's root: docker build -f docker/Dockerfile -t penstock .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts scripts
RUN bash -c 'source scripts/packages.sh && need_build_tools'
COPY . .
RUN scripts/build && install -Ds build/penstock /image/usr/bin/penstock \
 && ldd build/penstock | grep -o '/[^ ]*' | xargs cp -L --parents -t /image \
 && cp -rL --parents /etc/ssl/certs/ca-certificates.crt /usr/share/zoneinfo /image \
 && rm -rf /image/usr/share/zoneinfo/posix /image/usr/share/zoneinfo/right \
 && scripts/licences build/penstock /image/usr/share/doc/penstock/licences && cp LICENSE /image/usr/share/doc/penstock \
 && install -d -m 700 /state

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /state /var/lib/penstock
# The volume holds the state file and any spooled bodies, so the root can be read-only.
ENV XDG_STATE_HOME=/var/lib TMPDIR=/var/lib/penstock SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt PATH=/usr/bin
VOLUME /var/lib/penstock
USER 65532:65532
EXPOSE 8787 9787
HEALTHCHECK --interval=10s --timeout=3s CMD ["penstock", "health"]
ENTRYPOINT ["penstock"]
CMD ["serve", "-c", "/etc/penstock/penstock.yaml"]
