# LocalStack, for those who have it. docs/aws.md says how to point the suite at it.
services:
  localstack:
    image: localstack/localstack:${LOCALSTACK_TAG:-stable}
    ports:
      - 127.0.0.1:4566:4566
    environment:
      LOCALSTACK_AUTH_TOKEN: ${LOCALSTACK_AUTH_TOKEN:?LocalStack needs the token of your account}
      DISABLE_EVENTS: '1'
      # On another processor the arm64 functions run under emulation, and start slowly.
      LAMBDA_RUNTIME_ENVIRONMENT_TIMEOUT: '120'
    volumes:
      # LocalStack starts a container for each function.
      - /var/run/docker.sock:/var/run/docker.sock
