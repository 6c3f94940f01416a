"""The tables of demo/mysql/primary/2-shop.sql."""

from django.db import models


class Product(models.Model):
    name = models.CharField(max_length=100)
    cents = models.IntegerField()

    class Meta:
        db_table = "product"
        managed = False


class Customer(models.Model):
    email = models.EmailField(unique=True)

    class Meta:
        db_table = "customer"
        managed = False


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.PROTECT)
    product = models.ForeignKey(Product, models.PROTECT)
    shipped = models.BooleanField(default=False)

    class Meta:
        db_table = "orders"
        managed = False


class Payment(models.Model):
    order = models.OneToOneField(Order, models.PROTECT)
    cents = models.IntegerField()

    class Meta:
        db_table = "payment"
        managed = False
