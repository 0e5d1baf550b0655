-- An application in the style of Prisma Migrate: names with capitals, text keys, enums and cascades.

CREATE TYPE "Plan" AS ENUM ('FREE', 'PRO');

CREATE TABLE "Organization" (
    "id"          text PRIMARY KEY,
    "slug"        text NOT NULL UNIQUE,
    "name"        text NOT NULL,
    "plan"        "Plan" NOT NULL DEFAULT 'PRO',
    "suspendedAt" timestamp(3)
);

CREATE TABLE "User" (
    "id"        text PRIMARY KEY,
    "email"     text NOT NULL UNIQUE,
    "name"      text,
    "createdAt" timestamp(3) NOT NULL DEFAULT now()
);

CREATE TABLE "Membership" (
    "organizationId" text NOT NULL REFERENCES "Organization" ON DELETE CASCADE ON UPDATE CASCADE,
    "userId"         text NOT NULL REFERENCES "User" ON DELETE CASCADE ON UPDATE CASCADE,
    PRIMARY KEY ("organizationId", "userId")
);

CREATE TABLE "Session" (
    "id"           text PRIMARY KEY,
    "sessionToken" text NOT NULL UNIQUE,
    "userId"       text NOT NULL REFERENCES "User" ON DELETE CASCADE ON UPDATE CASCADE
);

CREATE TABLE "Project" (
    "id"             text PRIMARY KEY,
    "organizationId" text NOT NULL REFERENCES "Organization" ON DELETE CASCADE ON UPDATE CASCADE
);

CREATE TABLE "Contract" (
    "id"        text PRIMARY KEY,
    "projectId" text NOT NULL REFERENCES "Project" ON DELETE CASCADE ON UPDATE CASCADE,
    "signedAt"  timestamp(3)
);

CREATE TABLE "_prisma_migrations" ("id" varchar(36) PRIMARY KEY, "migration_name" varchar(255) NOT NULL);

CREATE INDEX ON "Membership" ("userId");
CREATE INDEX ON "Session" ("userId");
CREATE INDEX ON "Project" ("organizationId");
CREATE INDEX ON "Contract" ("projectId");
