"""Sources that keep changing. Each change leaves a new mark, so a stale value and a repeat both show."""

from dataclasses import dataclass, replace
from itertools import count

from tests.support.world import CUSTOMERS, ORDERS

_marks = count(1)


@dataclass(frozen=True)
class Person:
    email: str
    name: str
    consent: str


class People:
    """`people` is what the source holds now, by id."""

    def __init__(self, people):
        self.people = people
        self.deleted = {}
        """By id: every address that the person had."""
        self.consented = {(one.email, one.name) for one in people.values() if one.consent == "SUBSCRIBED"}
        """Every version of a person that was ever fit to be sent."""
        self.settled = set()
        """Ids that keep their address from now on."""
        self.touched = {}
        """By id, the latest last: every address that the person had."""

    async def change(self, random):
        what = random.choices(["edit", "consent", "address", "add", "delete"], [8, 6, 2, 3, 1])[0]
        mark = f"v{next(_marks)}"
        if what == "add":
            person = Person(f"{mark}@example.com", mark, random.choice(["SUBSCRIBED"] * 3 + ["PENDING"]))
            return self._note(await self._insert(person), person)
        # A record that has just changed may be in flight, which is when another change is hardest.
        id = random.choice((random.random() < 0.4 and list(self.touched)[-5:]) or list(self.people))
        addresses = self.touched.pop(id, {self.people[id].email})
        if what == "delete":
            del self.people[id]
            self.deleted[id] = addresses
            return await self._delete(id)
        person = replace(self.people[id], name=mark)
        if what == "address" and id not in self.settled:
            person = replace(person, email=f"{mark}@example.com")
        if what == "consent":
            refusal = random.choice(["UNSUBSCRIBED", "NOT_SUBSCRIBED"])
            person = replace(person, consent=refusal if person.consent == "SUBSCRIBED" else "SUBSCRIBED")
        self._note(id, person, addresses)
        return await self._update(id, person)

    def _note(self, id, person, addresses=()):
        self.people[id], self.touched[id] = person, {*addresses, person.email}
        if person.consent == "SUBSCRIBED":
            self.consented.add((person.email, person.name))


class Customers(People):
    reads = CUSTOMERS

    def __init__(self, shop):
        self.end = self.vendor = shop
        customers = shop.customers.values()
        super().__init__({str(one.id): Person(one.email, one.first_name, one.consent) for one in customers})

    async def _insert(self, person):
        return str(self.end.add_customer(**_fields(person)).id)

    async def _update(self, id, person):
        self.end.update(int(id), **_fields(person))

    async def _delete(self, id):
        self.end.delete(int(id))


def _fields(person):
    return {"email": person.email, "first_name": person.name, "consent": person.consent}


class Rows(People):
    reads = {"stream": "rows", "table": "people", "key": "id", "cursor": "updated_at", "consent": "consent"}
    vendor = None

    @classmethod
    async def create(cls, database, size):
        await database.execute(
            "CREATE TABLE people (id serial PRIMARY KEY, email text, first_name text, consent text,"
            " updated_at timestamptz DEFAULT now());"
            "INSERT INTO people (email, first_name, consent, updated_at)"
            " SELECT 'row' || n || '@example.com', 'Row', CASE n % 5 WHEN 0 THEN 'PENDING' ELSE 'SUBSCRIBED'"
            f" END, now() - interval '1 day' FROM generate_series(1, {size}) n"
        )
        rows = await database.fetch("SELECT id, email, first_name, consent FROM people")
        source = cls({str(id): Person(*rest) for id, *rest in rows})
        source.end = database
        return source

    async def _insert(self, person):
        statement = "INSERT INTO people (email, first_name, consent) VALUES ($1, $2, $3) RETURNING id"
        return str((await self.end.fetch(statement, *_fields(person).values()))[0]["id"])

    async def _update(self, id, person):
        statement = "UPDATE people SET (email, first_name, consent, updated_at) = ($2, $3, $4, now())"
        await self.end.execute(f"{statement} WHERE id = $1", int(id), *_fields(person).values())

    async def _delete(self, id):
        await self.end.execute("DELETE FROM people WHERE id = $1", int(id))


class Orders:
    reads = ORDERS
    deleted = ()

    def __init__(self, shop, buyers=None):
        """New orders come only if there are `buyers`."""
        self.end = self.vendor = shop
        self._buyers = buyers

    @property
    def totals(self):
        return {str(one.id): one.total for one in self.end.orders.values() if one.email and not one.test}

    async def change(self, random):
        orders = list(self.end.orders.values())[-20:]
        if self._buyers and (not orders or random.random() < 0.5):
            self.end.add_order(int(random.choice(list(self._buyers.people))))
        else:
            order = random.choice(orders)
            self.end.update(order, shipping=order.shipping + 1)
