# Redis or Valkey with the Bloomgate module loaded, and the bloomgate CLI; see docs/install.md.
ARG BASE_IMAGE=redis:8
# Its C library must be no newer than that of BASE_IMAGE.
ARG RUST_IMAGE=rust:1.100-bookworm

FROM $RUST_IMAGE AS build
WORKDIR /src
COPY . .
RUN make build && make install DESTDIR=/stage && install image/bloomgate-entrypoint /stage/usr/local/bin

FROM $BASE_IMAGE
# With "yes", the base's RedisBloom stays, and Bloomgate loads in coexistence mode.
ARG BESIDE=no
COPY --from=build /stage/ /
RUN [ "$BESIDE" = yes ] || rm -f /usr/local/lib/redis/modules/redisbloom.so
ENV BLOOMGATE_BESIDE=$BESIDE
VOLUME /data
WORKDIR /data
ENTRYPOINT ["bloomgate-entrypoint"]
