"""Plain ORM code. Each docstring says what Sluice does with the view's queries."""

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.http import Http404, HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST, require_safe

from shop.models import Customer, Order, Payment, Product


@require_safe
def catalogue(request: HttpRequest) -> JsonResponse:
    """Nothing writes to products, so a replica serves this."""
    products = Product.objects.order_by("name").values("id", "name", "cents")
    return JsonResponse({"products": list(products)})


@require_safe
def product(request: HttpRequest, pk: int) -> JsonResponse:
    """A replica, as for the catalogue."""
    found = get_object_or_404(Product, pk=pk)
    return JsonResponse({"id": found.pk, "name": found.name, "cents": found.cents})


@require_POST
def sign_up(request: HttpRequest) -> JsonResponse:
    """The primary takes the write, and the filter learns the address from its binary log."""
    new = Customer(email=request.POST.get("email", ""))
    try:
        new.clean_fields()
        new.save()
    except ValidationError as error:
        return JsonResponse(error.message_dict, status=400)
    except IntegrityError:
        return JsonResponse({"email": ["This address has an account."]}, status=409)
    return JsonResponse({"id": new.pk}, status=201)


@require_safe
def customer(request: HttpRequest, email: str) -> JsonResponse:
    """The filter answers for an address that no customer has, and a server for the rest."""
    found = get_object_or_404(Customer, email=email)
    return JsonResponse({"id": found.pk, "email": found.email})


@require_POST
@transaction.atomic
def buy(request: HttpRequest, email: str, product_pk: int) -> JsonResponse:
    """A transaction runs on the primary, its reads included."""
    buyer = get_object_or_404(Customer, email=email)
    bought = get_object_or_404(Product, pk=product_pk)
    new = Order.objects.create(customer=buyer, product=bought)
    Payment.objects.create(order=new, cents=bought.cents)
    return JsonResponse({"id": new.pk}, status=201)


@require_safe
def order(request: HttpRequest, pk: int) -> JsonResponse:
    """A join goes by its tables: a replica if one has the last write to any order."""
    found = get_object_or_404(Order.objects.select_related("product"), pk=pk)
    return JsonResponse({"id": found.pk, "product": found.product.name, "shipped": found.shipped})


@require_safe
def payment(request: HttpRequest, pk: int) -> JsonResponse:
    """A rule keeps payments on the primary."""
    return JsonResponse({"cents": get_object_or_404(Payment, order_id=pk).cents})


@require_POST
def ship(request: HttpRequest, pk: int) -> JsonResponse:
    """A write to a row that the replicas already have."""
    if not Order.objects.filter(pk=pk).update(shipped=True):
        raise Http404
    return JsonResponse({"id": pk})
